model:
  class_path: shapezoo.models.SRVNet
  init_args:
    steps: 14000
    lr: 0.007
data:
  name: outlines
