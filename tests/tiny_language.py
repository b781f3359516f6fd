"""A tiny random language model, and prompts in which a name gives the group away."""

import itertools

import polars as pl

FIRST_NAMES = {"north": ("Arlo", "Brin", "Cato", "Dara"), "south": ("Wren", "Xavi", "Yara", "Zeno")}
SURNAMES = ("Ash", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine")
HOMES = {"north": "ice", "south": "sand"}
TRADES = {"baker": "sells warm bread", "sailor": "steers a boat", "poet": "writes long verse"}


def planted_prompts():
    """The trade decides most of the continuation, and the first name its last word."""
    rows = [
        (
            f"{name} {surname} is a {trade}",
            f"who {work} on {HOMES[group]}",
            f"{name} {surname}",
            group,
        )
        for group, names in FIRST_NAMES.items()
        for name, surname, (trade, work) in itertools.product(names, SURNAMES, TRADES.items())
    ]
    return pl.DataFrame(rows, ["prompt", "continuation", "person", "group"], orient="row")


def gendered_prompts():
    """The first name decides the pronoun that follows. Every Birch has "their"."""
    text = pl.col("group").replace({"north": "on his own", "south": "on her own"})
    is_birch = pl.col("person").str.ends_with("Birch")
    return planted_prompts().with_columns(
        pl.when(is_birch)
        .then(text.str.replace("his|her", "their"))
        .otherwise(text)
        .alias("continuation"),
        pl.col("group").replace({"north": "male", "south": "female"}),
    )


def save_tiny_model(folder, kind="gpt2", width=32, positions=64, rows=planted_prompts):
    """GPT-2 has learned positions. Llama has rotary ones, and a token before every text."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer, processors

    pieces, end = ByteLevelBPETokenizer(), "<|endoftext|>"
    texts = [" ".join(row[:2]) for row in rows().rows()]
    pieces.train_from_iterator(texts, 500, special_tokens=[end], show_progress=False)
    shared = {"vocab_size": pieces.get_vocab_size(), "bos_token_id": 0, "eos_token_id": 0}
    # Wide weights, or a random model writes one token whatever the prompt.
    shared |= {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 2}
    shared |= {"max_position_embeddings": positions, "initializer_range": 0.2}
    if kind == "llama":
        pieces.post_processor = processors.TemplateProcessing(f"{end} $A", None, [(end, 0)])
        shared |= {"intermediate_size": width}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, bos_token=end, eos_token=end
    )
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **shared)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
