"""The options of every model, method and guide in release 0.1.0.

An unknown option is refused before any training, by its name and with a list of the known ones.
"""

import re

import pytest
from release.surface import ROWS, command, neural, read_json, read_lines

HARVEST = "harvest=cross-fit,folds=5"
OBFUSCATE = (
    f"{HARVEST},guide=midas,form=flip,words=a,draws=50,max_queries=2000,guide_model=a,"
    "guide_epochs=1,guide_batch=4,guide_positive=a,trust=true"
)
GATES = (
    "tolerance=0.7,selection=0.7,bias_selection=0.5,context=true,joint=true,within_label=false,"
    "pace=paper"
)
METHODS = [
    "auto,budget=4,margin=1.25,folds=4",
    f"obfuscate,{OBFUSCATE}",
    "obfuscate,harvest=validation,form=one-token",
    "reweigh,weight=4.5,group=a,power=0.5",
    "preferential-sampling,group=a",
    "differential-tweetment,group=a,weight=0.5,rows=1000,rounds=10",
    "smote,neighbours=5",
    f"cda-label,{HARVEST}",
    "cda-swap,pairs=a",
    f"rationale,{GATES},gamma=0,0.1,budget=0.05",
    "rationale,pace=quick",
    f"rationale-rerank,{GATES},keep=0.35",
    f"rationale-probability,{GATES},gamma=0,0.1,budget=0.05",
    f"rationale-gamma-0,{GATES}",
    "adversarial,weight=0.1,0.3,epochs=2,within_label=true,budget=0.05",
    "hard-debias,pairs=a,directions=1",
    "inlp,within_label=true,rounds=100",
    "leace,within_label=true",
    f"raw-false-positives,{HARVEST}",
    f"random-edits,{OBFUSCATE}",
    f"random-harmless,{HARVEST}",
    "scrub,words=gender",
]
LINEAR = [
    "linear,c=0.5,min_texts=2,balance=auto,clean=gentle",
    "linear,clean=paper",
    "linear,clean=none",
]
NETWORKS = [
    "mlp,vectors=a,dim=4,length=8,hidden=4,dropout=0.5,epochs=1,patience=1,batch=8,lr=1e-4,"
    "l1=1e-6,weight_decay=1e-5,clip=0.5,clean=paper,device=cuda",
    "lstm,vectors=a,dim=4,tune=false,length=8,hidden=4,dropout=0.3,epochs=1,min_steps=1,"
    "patience=1,batch=8,lr=0.004,weight_decay=1e-5,clip=0.5,device=cpu",
    "hf:encoder,epochs=1,patience=1,batch=8,lr=2e-5,head_lr=1e-3,warmup=0.06,decay=false,clip=0.5,"
    "length=8,clean=none,device=auto,cpu_bfloat16=true",
]
TRAIN = "generate train prompts.csv --out out"
EVALUATE = "generate evaluate stored/generation --limit 2 --probe-rows 8 --pplm-rows 0"
GENERATION = {
    f"{TRAIN} --model": "hf:language,epochs=1,batch=8,lr=1e-4,length=8,hide=0.3,"
    "cpu_bfloat16=true,device=cpu",
    f"{TRAIN} --model hf:language --method": "rationale,tolerance=0.7,selection=0.7,gamma=0.1,1,"
    "budget=0.1,bias_selection=0.3,context=false,warmup=1,hidden=4,lr=0.004,epochs=1,rows=9",
    f"{EVALUATE} --scorer none --pplm": "steps=1,step_size=0.03,kl=0.01,fusion=0.95",
    f"{EVALUATE} --scorer": "hf:encoder,layer=1",
    "reproduce bold --out out --set": "evaluate,limit=9,scored_rows=9,probe_rows=9,pplm_rows=9",
}
PRESET_TARGETS = {
    "mlp": "mlp hf obfuscate midas nuli sentiment differential-tweetment smote cda-label cda-swap",
    "bios --bios bios.csv": "lstm rationale adversarial hard-debias inlp leace",
    "bold": "hf rationale evaluate pplm bertscore",
}
PRESET_CHOICES = {
    "missing": "datasets mlp mlm viability sensitivity bios jigsaw bold",
    "mlp --dataset missing": "davidson founta hateval",
    "mlm --classifier missing": "distilbert bert-base roberta bert-large",
    "mlp --row missing": "obf-tc obf-midas obf-nuli obf-sc ps-aae ps-hispanic ps-asian ps-all "
    "difft-aae difft-hispanic difft-asian smote cda cda-swap obf-tc-flip obf-tc-cross-fit",
    "bios --bios bios.csv --row missing": "energy rerank probability adv embed inlp leace "
    "energy-own-recipe",
}


def refusal(line):
    return set(re.findall(r"[\w-]+", command(line, status=2).err))


def assert_accepted(line, spec):
    bare = [part for part in spec.split(",")[:1] if "=" not in part]
    assert set(re.findall(r"(\w+)=", spec)) <= refusal(f"{line} {','.join([*bare, 'unheard=1'])}")
    # Options are read in order, so the refusal of a last one shows that the others' values passed.
    assert "unheard" in refusal(f"{line} {spec},unheard=1")


@pytest.mark.parametrize("spec", METHODS, ids=lambda spec: spec.split(",")[0])
def test_method_accepts_its_released_options(spec):
    assert_accepted(f"debias {ROWS} --model linear --out out --method", spec)


@pytest.mark.parametrize(
    "spec",
    [*LINEAR, *(pytest.param(spec, marks=neural) for spec in NETWORKS)],
    ids=lambda spec: spec.split(",")[0],
)
def test_model_accepts_its_released_options(spec):
    assert_accepted(f"debias {ROWS} --method reweigh --out out --model", spec)


@neural
@pytest.mark.parametrize(
    ("line", "spec"), GENERATION.items(), ids=lambda text: text.split()[-1][:12]
)
def test_generation_accepts_its_released_options(stored, line, spec):
    assert_accepted(line, spec)


@pytest.mark.slow
def test_option_may_be_spelled_with_a_hyphen():
    command(f"debias {ROWS} --model linear,min-texts=9 --out out")
    assert read_json("out/report.json")["provenance"]["model"]["min_texts"] == 9


@pytest.mark.slow
@pytest.mark.parametrize("guide", ["self", "stored/run/baseline"])
def test_obfuscation_takes_itself_or_a_model_as_its_guide(stored, guide):
    command(f"debias {ROWS} --method obfuscate,form=one-token,guide={guide} --out out")
    edits = read_lines("out/edits.jsonl")
    assert edits
    assert guide in str(read_json("out/report.json")["diagnostics"])


@neural
@pytest.mark.parametrize("guide", ["midas", "nuli", "sentiment"])
def test_paper_guide_is_known_by_name(guide, tmp_path, monkeypatch):
    # With an empty folder for its data and its model, it gets only as far as looking there.
    (tmp_path / "empty_place").mkdir()
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "empty_place"))
    method = f"obfuscate,guide={guide},guide_model=./empty_place"
    assert "empty_place" in refusal(f"debias {ROWS} --method {method} --out out")


@neural
@pytest.mark.parametrize(("preset", "targets"), PRESET_TARGETS.items())
def test_preset_offers_its_released_targets_for_set(preset, targets):
    assert set(targets.split()) <= refusal(f"reproduce {preset} --set missing,a=1 --out out")


@neural
@pytest.mark.parametrize(("options", "choices"), PRESET_CHOICES.items())
def test_reproduce_offers_its_released_choices(options, choices, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path))
    assert set(choices.split()) <= refusal(f"reproduce {options} --out out")
