"""What the commands do differently for each family of models. Each module here has:

    UNIT                          what one case is called
    data_class()                  the data module behind `--data.*`
    notes(module, data)           what was decided from the data, as sentences
    baselines(model, data, rows)  by name, the predictions of other methods for these rows
    figures(outcome)              by title, matplotlib figures
    media(outcome, folder)        by name, more to log to wandb
    adopt(data, model)            make the data be read as the model's was
    predict(model, options)       `shapezoo predict`

Predicting imports the module too, so it leaves Lightning and matplotlib to the functions that need them.
"""

from importlib import import_module
from typing import Any


def family(holder: Any) -> Any:
    """The module for a model, or for a Lightning module or its class."""
    return import_module(f".{holder.network.family}", __package__)
