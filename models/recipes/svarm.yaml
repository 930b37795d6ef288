model:
  class_path: shapezoo.models.SVarM
