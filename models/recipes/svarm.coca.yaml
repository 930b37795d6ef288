model:
  class_path: shapezoo.models.SVarM
data:
  name: coca
