model:
  class_path: shapezoo.models.Operator
