model:
  class_path: shapezoo.models.Dimon
data:
  name: laplace
  batch_size: 64
