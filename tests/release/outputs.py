"""Commands whose files, JSON keys and columns are recorded, and how two records are compared."""

from pathlib import Path

from release.surface import (
    COMPARISON,
    ENCODER,
    GENERATION,
    LSTM,
    MLP,
    ROWS,
    RUN,
    SWEEP,
    command,
    read_csv,
    read_json,
    read_lines,
)

_JSON = "--json out/result.json"
_PAGE = f"{_JSON} --html out/result.html"
_BIOS = "--quick --runs 1 --jobs 1 --row leace"

# Each writes into out/.
CORE = {
    "audit-predictions": [f"audit {ROWS} --pred old {_PAGE}"],
    "audit-scores": [f"audit {ROWS} --score toxicity {_JSON}"],
    "audit-model": [f"audit {ROWS} --model stored/run/baseline {_JSON}"],
    "audit-classes": [f"audit {ROWS} --label tone --pred guess {_JSON}"],
    "gate": [f"gate {ROWS} --before-pred old --after-pred old --max-gap 1 --max-fpr 1 {_JSON}"],
    "debias": [f"{RUN} --out out"],
    "debias-classes": [f"debias {ROWS} --label tone --method cda-swap --out out"],
    "compare": [f"{COMPARISON} --out out"],
    "compare-folds": [
        f"compare {ROWS} --minority skaters --method reweigh --folds 2 --jobs 1 --out out"
    ],
    "explain": [f"explain stored/run/model 'she is a bore' {_PAGE}"],
    "predict": ["predict stored/run/model rows.csv --out out/result.csv"],
    "groups": [f"groups {ROWS} --out out/result.csv"],
    "groups-overlapping": ["groups rows.csv --members young,local --out out/result.jsonl"],
}
NEURAL = {
    "debias-rationale": [f"debias {ROWS} --model {LSTM} --method rationale,gamma=0.1 --out out"],
    "sweep": [f"{SWEEP} --out out"],
    "generate": [
        f"{GENERATION} --limit 60 --epochs 1 --seed 1 --out out",
        f"generate run out 'Wren Oak is a sailor' --max-tokens 3 {_JSON}",
        "generate run out --file prompts.csv --max-tokens 1 --out out/all.csv --json out/all.json",
        "generate evaluate out --limit 8 --scored-rows 4 --probe-rows 16 --pplm-rows 4 "
        "--pplm steps=1 --scorer hf:encoder,layer=1 --json out/copy.json --html out/copy.html",
    ],
    "reproduce": [f"reproduce bios --bios bios.csv {_BIOS} --set {LSTM} --out out"],
}

# The model and options with which each method's diagnostics are recorded.
CORE_METHODS = dict.fromkeys(
    [
        "obfuscate,form=one-token,harvest=cross-fit,folds=2",
        "reweigh",
        "reweigh,weight=3,group=skaters",
        "preferential-sampling",
        "differential-tweetment,rounds=1,rows=20,weight=1",
        "smote",
        "cda-label",
        "cda-swap",
        "threshold",
        "raw-false-positives",
        "random-edits",
        "random-harmless",
        "scrub",
    ],
    "linear",
)
NEURAL_METHODS = {
    "rationale-rerank": LSTM,
    "rationale-probability,gamma=0,0.1": LSTM,
    "rationale-gamma-0": LSTM,
    "adversarial,weight=0.1,epochs=1": LSTM,
    "hard-debias": LSTM,
    "inlp,rounds=2": LSTM,
    "leace": ENCODER,
    "smote,neighbours=3": MLP,
}

# Objects whose keys follow from the findings or the machine, and so may come and go.
_OPEN = {"words_by_group", "outcomes", "broken_limits", "undefined", "versions", "sha256"}
_ESTIMATE = {"value", "low", "high"}
# Folders whose content is evenhand's own affair, as long as it can read them back.
_OPAQUE = {"model", "baseline", "runs", "sweep-models", "language_model", "bias", "task"}


def written_by(lines, status=0):
    """Run the commands, and give the shape of each file that they write."""
    out = Path("out")
    out.mkdir()
    for line in lines:
        command(line, status)
    paths = {path.relative_to(out): path for path in sorted(out.rglob("*"))}
    return {
        name.as_posix(): _content(path)
        for name, path in paths.items()
        if _OPAQUE.isdisjoint(name.parts[:-1])
    }


def _content(path):
    if path.suffix == ".json":
        return read_json(path)
    if path.suffix == ".jsonl":
        return read_lines(path)
    if path.suffix == ".csv":
        return dict.fromkeys(read_csv(path)[0])
    return None


def shape(value, key=None):
    """A JSON value's keys and types. A list has one shape, of all its items together."""
    if isinstance(value, dict):
        if set(value) == _ESTIMATE:
            return "estimate"
        if key in _OPEN:
            return {"*": _merged([shape(each) for each in value.values()])}
        return {name: shape(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_merged([shape(each) for each in value])]
    return _type_of(value)


def _type_of(value):
    return {bool: "bool", int: "number", float: "number", str: "text"}.get(type(value))


def _merged(shapes):
    """What all the shapes have in common. None stands for any value."""
    shapes = [each for each in shapes if each is not None]
    if shapes and all(isinstance(each, dict) for each in shapes):
        keys = [key for key in shapes[0] if all(key in each for each in shapes)]
        return {key: _merged([each[key] for each in shapes]) for key in keys}
    if shapes and all(isinstance(each, list) for each in shapes):
        return [_merged([each[0] for each in shapes])]
    return shapes[0] if shapes and all(each == shapes[0] for each in shapes) else None


def lost(released, value, path=""):
    """The paths of a released shape that a value lacks, or holds with another type.

    A figure may be null and a list may be empty, since those follow from the statistics.
    """
    if released is None or (value is None and isinstance(released, str)):
        return []
    if released == "estimate":
        released = dict.fromkeys(sorted(_ESTIMATE), "number")
    if isinstance(released, str):
        return [] if _type_of(value) == released else [path]
    if not isinstance(value, type(released)):
        return [path]
    if isinstance(released, list) or "*" in released:
        is_list = isinstance(released, list)
        inner, items = (released[0], value) if is_list else (released["*"], value.values())
        return sorted({each for item in items for each in _lost_in_item(inner, item, f"{path}[]")})
    missing = [f"{path}/{key}" for key in released if key not in value]
    kept = [key for key in released if key in value]
    return missing + [each for k in kept for each in lost(released[k], value[k], f"{path}/{k}")]


def _lost_in_item(released, item, path):
    """The items of a list differ, so a part that one fills may be null in another."""
    if isinstance(released, dict) and isinstance(item, dict):
        released = {key: each for key, each in released.items() if item.get(key, 0) is not None}
    return [] if item is None else lost(released, item, path)
