model:
  class_path: shapezoo.models.VarifoldPairs
data:
  name: passiflora
