model:
  class_path: shapezoo.models.VariGradAutoencoder
data:
  batch_size: 8
