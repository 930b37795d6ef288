model:
  class_path: shapezoo.models.Dimon
data:
  batch_size: 64
