model:
  class_path: shapezoo.models.Operator
data:
  name: laplace
