"""`homonyms` with German captions, cleaned without sight by the English text model and by default.

Its commonest tags are replaced by a model-translated word list. Rarer tags, and names, stay as they are.
"""

from pathlib import Path

from common import BLIND, Benchmark, hardware, parser, print_table

from capro.stages.encode_captions import CaptionSettings

COLUMNS = ["precision", "recall", "anchor_precision"]
WORD_LIST = """
crane:Kranich palm:Palme man:Mann dish:Gericht building:Gebäude sky:Himmel portrait:Porträt sea:Meer
cloud:Wolke clouds:Wolken blue:blau dog:Hund bw:schwarzweiß nature:Natur red:rot sunset:Sonnenuntergang
night:Nacht selfportrait:Selbstporträt flower:Blume me:ich bird:Vogel light:Licht green:grün tree:Baum
car:Auto yellow:gelb macro:Makro white:weiß animal:Tier architecture:Architektur trees:Bäume water:Wasser
beach:Strand black:schwarz california:Kalifornien landscape:Landschaft city:Stadt sun:Sonne
blackandwhite:schwarzweiß girl:Mädchen self:selbst food:Essen flowers:Blumen france:Frankreich pink:rosa
old:alt snow:Schnee italy:Italien urban:städtisch birds:Vögel photo:Foto face:Gesicht spring:Frühling
puppy:Welpe people:Leute color:Farbe art:Kunst eyes:Augen wall:Mauer reflection:Spiegelung canada:Kanada
germany:Deutschland shadow:Schatten window:Fenster longexposure:Langzeitbelichtung europe:Europa
australia:Australien street:Straße music:Musik travel:Reise cute:niedlich decay:Verfall kid:Kind india:Indien
spain:Spanien dogs:Hunde moon:Mond beautiful:schön ocean:Ozean colors:Farben abstract:abstrakt fog:Nebel
summer:Sommer animals:Tiere purple:lila photography:Fotografie road:Landstraße sunrise:Sonnenaufgang
toy:Spielzeug boy:Junge apple:Apfel wood:Holz evening:Abend life:Leben buildings:Gebäude stairs:Treppe
dark:dunkel mountain:Berg closeup:Nahaufnahme smile:Lächeln wildlife:Wildtiere autumn:Herbst fall:Herbst
downtown:Innenstadt colorful:bunt texture:Textur home:Zuhause pet:Haustier fun:Spaß storm:Sturm field:Feld
sign:Schild cake:Kuchen chocolate:Schokolade rust:Rost glass:Glas windows:Fenster grass:Gras love:Liebe
colours:Farben beard:Bart fruit:Obst dusk:Dämmerung rain:Regen myself:ich brown:braun morning:Morgen
camera:Kamera children:Kinder leaf:Blatt friends:Freunde door:Tür hair:Haare photographer:Fotograf forest:Wald
cars:Autos square:Quadrat garden:Garten river:Fluss insect:Insekt child:Kind kids:Kinder abandoned:verlassen
hat:Hut lights:Lichter blackwhite:schwarzweiß lake:See grey:grau horse:Pferd poodle:Pudel funny:lustig
lunch:Mittagessen rock:Fels rocks:Felsen shadows:Schatten glasses:Brille dessert:Nachtisch rusty:rostig
cold:kalt jump:Sprung happy:glücklich weather:Wetter mountains:Berge house:Haus painting:Gemälde flight:Flug
leaves:Blätter beauty:Schönheit pretty:hübsch icecream:Eis reflections:Spiegelungen woman:Frau sweet:süß
handmade:handgemacht lamp:Lampe classic:klassisch
"""
GERMAN = dict(pair.split(":") for pair in WORD_LIST.split())


def translated(benchmark: Benchmark) -> Path:
    rows, file = benchmark.read("train.csv"), benchmark.work / f"{benchmark.folder.name}-german.csv"
    rows["image"] = [(benchmark.folder / image).resolve() for image in rows["image"]]
    rows["caption"] = [", ".join(GERMAN.get(tag, tag) for tag in c.split(", ")) for c in rows["caption"]]
    benchmark.work.mkdir(parents=True, exist_ok=True)
    rows.to_csv(file, index=False)
    return file


def main() -> None:
    arguments = parser(__doc__, ["homonyms"]).parse_args()
    for name in arguments.sets:
        benchmark = Benchmark(arguments.data / name, arguments.work)
        data, english_model = translated(benchmark), {"captions.model": CaptionSettings().model}
        runs = {
            "English captions": benchmark.clean("-blind", BLIND),
            "German, the English model": benchmark.clean("-german-unfit", BLIND | english_model, data=data),
            "German, by default": benchmark.clean("-german", BLIND, data=data),
        }
        scores = {case: benchmark.score(run / "manifest.parquet") for case, run in runs.items()}
        rows = ([case, *(found[column] for column in COLUMNS)] for case, found in scores.items())
        print_table([f"`{name}`", *COLUMNS], rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
