model:
  class_path: shapezoo.models.LDDMMNet
data:
  name: hippocampus
  batch_size: 8
