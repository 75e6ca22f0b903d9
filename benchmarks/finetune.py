"""Fine-tuning a pretrained ResNet-18 at 64 pixels: on clean labels, and CAPro against vanilla."""

import pandas as pd
from common import BLIND, Benchmark, hardware, parser, print_table

import capro

FINETUNE = {"train.mode": "finetune", "train.backbone": "timm/resnet18.a1_in1k", "train.image_size": 64}
VANILLA = {"train.method": "vanilla", "train.use_verdicts": False}


def main() -> None:
    options = parser(__doc__, ["clean", "homonyms"])
    options.add_argument("--epochs", type=int, default=9, help="on every set but `clean`, which gets 6")
    arguments, rows = options.parse_args(), []
    for name in arguments.sets:
        benchmark = Benchmark(arguments.data / name, arguments.work)
        run, epochs = benchmark.clean("-blind", BLIND), 6 if name == "clean" else arguments.epochs
        methods = {"CAPro on verdicts": {}} | ({} if name == "clean" else {"vanilla on web labels": VANILLA})
        for method, settings in methods.items():
            settings = FINETUNE | settings | {"train.epochs": epochs}
            model = capro.fit(run, name=f"finetune-{method.split()[0].lower()}", settings=settings)
            minutes = pd.read_parquet(model / "metrics.parquet")["seconds"].sum() / 60
            top1 = benchmark.score(predictions=benchmark.predict(model))["top1"]
            rows.append([f"`{name}`", method, epochs, f"{minutes:.1f}", top1])
    print_table(["set", "method", "epochs", "minutes", "top-1"], rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
