"""A language model of two layers with random weights, which learns a few short lessons in seconds."""

import shutil

from darwin_memo.optional.adapter.saved import current_folder
from darwin_memo.optional.adapter.train import Options, train
from darwin_memo.store.folder import Store
from tests.repo import Repo

LESSONS = [
    "Round money with Decimal.",
    "Never retry a failed payment.",
    "Keep timestamps in UTC.",
    "Migrations must be reversible.",
]
LATER = ["Cache prices for one minute.", "Log every refund."]
RATE = 0.004
CONTEXT = 96


def build_model(folder, seed=0):
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [*LESSONS, *LATER, "Lesson"], min_frequency=1, special_tokens=["<end>"], show_progress=False
    )
    folder.mkdir(exist_ok=True)
    pieces.save(str(folder / "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), eos_token="<end>")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=CONTEXT, eos_token_id=0, **sizes)
    )
    # An adapter leaves the last layer alone, and the usual small start would cap how sure the model can get.
    torch.nn.init.normal_(model.lm_head.weight, std=0.2)
    torch.nn.init.normal_(model.model.embed_tokens.weight, std=0.5)
    model.save_pretrained(folder)
    return folder


def copy_of(repo, path):
    copy = Repo(shutil.copytree(repo.path, path))
    copy.lessons = repo.lessons
    return copy


def store_of(repo, **listeners):
    return Store.at(repo.path, **listeners)


def teach(repo, progress=lambda _: None, notify=lambda _: None, **options):
    return train(store_of(repo, progress=progress, notify=notify), Options(**{"learning_rate": RATE} | options))


def folder_of(repo):
    return current_folder(store_of(repo))


def files_of(repo):
    return {path.name: path.read_bytes() for path in folder_of(repo).iterdir()}


def weights_in(repo):
    """Adapters and checkpoints, anywhere in the clone."""
    return sorted(
        path.relative_to(repo.path) for ending in ("safetensors", "pt") for path in repo.path.rglob(f"*.{ending}*")
    )
