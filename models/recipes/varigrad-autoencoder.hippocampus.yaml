model:
  class_path: shapezoo.models.VariGradAutoencoder
data:
  name: hippocampus
  batch_size: 8
