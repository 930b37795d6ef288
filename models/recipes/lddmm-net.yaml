model:
  class_path: shapezoo.models.LDDMMNet
data:
  batch_size: 8
