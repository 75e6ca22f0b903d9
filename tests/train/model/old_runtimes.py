"""Run by the Python that has ONNX Runtime 1.17 and OpenCV 4.11: old_runtimes.py MODEL PIXELS.npy FOLDER."""

import sys

import cv2
import numpy as np
import onnxruntime

model, pixels, folder = sys.argv[1], np.load(sys.argv[2]), sys.argv[3]
options = onnxruntime.SessionOptions()
options.optimized_model_filepath = f"{folder}/model.ort"
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
onnxruntime.InferenceSession(model, options)
network = cv2.dnn.readNetFromONNX(model)
network.setInput(pixels)
for name, (scores, known) in {
    "onnx": onnxruntime.InferenceSession(model).run(None, {"pixels": pixels}),
    "ort": onnxruntime.InferenceSession(f"{folder}/model.ort").run(None, {"pixels": pixels}),
    "opencv": network.forward(["scores", "known"]),
}.items():
    np.save(f"{folder}/{name}.npy", np.append(scores, known))
