model:
  class_path: shapezoo.models.SRVNet
  init_args:
    lr: 0.008
data:
  name: outlines
trainer:
  max_epochs: 8
