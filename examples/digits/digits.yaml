# Reads a digit from a picture of 9 by 7 pixels. make.py writes the model.
name: digits
version: 1.0.0
targets: [cortex-m4]

programs:
  read: {tflite: digits.tflite}
