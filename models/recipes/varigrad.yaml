model:
  class_path: shapezoo.models.VariGrad
