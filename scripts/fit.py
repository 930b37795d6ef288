"""`shapezoo fit`, `validate` and `test`. Their short help is here, since LightningCLI's takes seconds."""

_FIT = """\
usage: shapezoo fit --config RECIPE --data.root PATH [--out FOLDER] [options]

Train a model. The run folder gets the model, and a report that compares it with
baselines. The same command resumes a fit that was stopped.

examples:
  shapezoo fit --config varifold-pairs --data.root leaves/ --out runs/leaves
  shapezoo fit --config svarm --data.root bones/ --data.target age --folds 5
  shapezoo fit --config operator --data.root cases/ --data.inputs g --data.targets u
  shapezoo fit --config eells --data.root track.csv

recipes:
  varifold-pairs              a class or a quantity for each shape; take it when in doubt
  svarm, varigrad             the same, where the pose carries meaning
  varigrad-autoencoder        correspondence, and a short code for each shape, without labels
  lddmm-net                   correspondence that cannot fold, without labels
  srv-net                     elastic distances between closed outlines
  operator, dimon             fields on new meshes, from simulations
  eells                       a smooth map to directions, rotations, tensors or landmarks

options:
  --config RECIPE             one of these, another from `shapezoo list`, or a YAML file
  --data.root PATH            your folder or table
  --data.name NAME            a public or generated set instead
  --out FOLDER                the run folder (default: runs/DATA-ARCHITECTURE)
  --data.test_share SHARE     held out for testing (default: 0.2)
  --folds N                   also cross-validate
  --trainer.max_epochs N      how long to train (default: from the size of the data)
  --trainer.devices N         GPUs or processes (default: 1)
  --data.batch_size N         for each of them
  --model.lr RATE             the highest learning rate
  --wandb.mode MODE           offline, online or disabled (default: offline)

for shapes, with a labels.csv or a subfolder for each class (as in varifold-pairs):
  --data.target COLUMN        to learn (default: label)
  --data.task TASK            classify, regress or manifold (default: from the column)
  --data.group COLUMN         of subjects, which no split parts (default: group)
  --data.kind KIND            what coordinate tables hold: closed, open or cloud
  --model.pretrained MODEL    a run folder or a pretrained model to fine-tune

for simulations, as meshes with fields (as in operator):
  --data.targets FIELDS       to predict, such as u or '[v,p]'
  --data.inputs FIELDS        that a new case will have
  --data.parameters COLUMNS   of the parameters.csv (default: all that hold numbers)

for a table of measurements (as in eells):
  --data.inputs COLUMNS       of the time or the place (default: from the headers)
  --data.values COLUMNS       to learn (default: from the headers)
  --data.manifold NAME        what they are (default: from the headers)

more:
  --help-all                  every flag of LightningCLI, for the recipe of --config
  --model.help CLASS          the settings of one model, such as SVarM
  --print_config              all settings as YAML, to edit and give to --config\
"""

_JUDGE = """\
usage: shapezoo {command} RUN [options]

Score the model of the run folder RUN on its {part} part, or on other data.
What the fit has trained on is left out.

examples:
  shapezoo {command} runs/leaves
  shapezoo {command} runs/leaves --data.root more_leaves/

options:
  --data.root PATH            another folder or table, which is read as the fit's was
  --ckpt_path FILE            a checkpoint, in place of the run's best weights
  --trainer.devices N         GPUs or processes (default: 1)
  --data.batch_size N         for each of them

more:
  --help-all                  every flag of LightningCLI\
"""

_HELP = {
    "fit": _FIT,
    "validate": _JUDGE.format(command="validate", part="validation"),
    "test": _JUDGE.format(command="test", part="test"),
}


def run(command: str, argv: list[str]) -> None:
    if {"-h", "--help"} & set(argv):
        print(_HELP[command])
        return
    from .lightning_cli import run_cli

    usage = _HELP[command].splitlines()[0].removeprefix("usage: ")
    run_cli(command, ["--help" if word == "--help-all" else word for word in argv], usage)
