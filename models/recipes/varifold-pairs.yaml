model:
  class_path: shapezoo.models.VarifoldPairs
