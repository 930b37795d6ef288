"""The networks: plain torch modules, so that predicting needs no Lightning."""
