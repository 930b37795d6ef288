model:
  class_path: shapezoo.models.Eells
data:
  name: dipole
