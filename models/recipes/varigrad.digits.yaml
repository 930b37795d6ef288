model:
  class_path: shapezoo.models.VariGrad
  init_args:
    steps: 1200
data:
  name: digits
