model:
  class_path: shapezoo.models.Eells
