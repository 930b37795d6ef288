model:
  class_path: shapezoo.models.SRVNet
