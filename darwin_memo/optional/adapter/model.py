"""A causal language model with a LoRA adapter: loading, generating and saving."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import peft
import psutil
import torch
import transformers
from huggingface_hub import hf_hub_download

from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.optional.adapter.saved import BY_KEY, Base, Entry

# JOINED room:
# Whether a model fits in memory. Asked beforehand, since Linux kills a process that takes too much, without a word.

_ADVICE = "Free some, or pick a smaller model. The last adapter is as it was."
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
# Activations, gradients and the optimizer come on top of the weights.
_HEADROOM = 1.25


def require_room(name: str, weights: int, device: torch.device) -> None:
    needed, free = weights * _HEADROOM, _free(device)
    if needed > free:
        raise MemoError(
            f"The model {name} needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free ({device.type}). {_ADVICE}"
        )


def too_little(error: BaseException) -> MemoError | None:
    """On a CPU, PyTorch says so with a plain RuntimeError."""
    if isinstance(error, MemoryError) or re.search(r"out of memory|allocate memory|bad_alloc", str(error)):
        return MemoError(f"The model ran out of memory. {_ADVICE}")
    return None


def _free(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    free: int = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return free


# JOINED model:
# A causal language model with a LoRA adapter: loading, generating and saving.

_TOKENS_AT_ONCE, _PROMPTS_AT_ONCE = 4096, 32


class Model:
    def __init__(self, name: str, revision: str | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtype = torch.bfloat16 if self.device.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float32
        with loading(f"The model {name}", "Give --model a causal language model: its name on the hub, or its folder."):
            if not Path(name).is_absolute():
                # The hub's cache names the folder after the commit.
                revision = Path(hf_hub_download(name, transformers.CONFIG_NAME, revision=revision)).parent.name
            source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
            config = transformers.AutoConfig.from_pretrained(name, **source)
            with torch.device("meta"):
                outline = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
            require_room(name, outline.num_parameters() * dtype.itemsize, self.device)
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **source)
            network, found = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, device_map=self.device, output_loading_info=True, **source
            )
            # transformers makes up what is missing, anew at each load, so no adapter would fit it twice.
            if found["missing_keys"]:
                raise ValueError(f"its weights lack {min(found['missing_keys'])}")
        self.network: Any = network
        if self._tokenizer.eos_token_id is None:
            raise MemoError(f"The model {name} has no token that ends a text, so it cannot end a lesson. Pick another.")
        self.end: int = self._tokenizer.eos_token_id
        self.context: int = getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 20
        self.base = Base(name=name, revision=revision, weights=_fingerprint(self.network))
        # A model's own settings may sample, or punish a word that a lesson repeats.
        self.network.generation_config = transformers.GenerationConfig(eos_token_id=self.end, pad_token_id=self.end)

    def add_adapter(self, rank: int) -> None:
        torch.manual_seed(0)
        config = peft.LoraConfig(
            r=rank, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM", revision=self.base.revision
        )
        self.network = peft.get_peft_model(self.network, config).eval()

    def load_adapter(self, folder: Path, *, trainable: bool = False) -> None:
        with loading(f"The adapter in {folder}", "Make a new one with `darwin-memo adapter train --fresh`."):
            # PEFT would look on the hub for a file that the folder lacks.
            for name in (peft.utils.CONFIG_NAME, peft.utils.SAFETENSORS_WEIGHTS_NAME):
                (folder / name).stat()
            self.network = peft.PeftModel.from_pretrained(self.network, str(folder), is_trainable=trainable).eval()

    def save_adapter(self, folder: Path) -> None:
        self.network.save_pretrained(str(folder), save_embedding_layers=False)
        # safetensors makes its file private, and a model's server often runs as another user.
        shutil.copymode(folder / peft.utils.CONFIG_NAME, folder / peft.utils.SAFETENSORS_WEIGHTS_NAME)

    def prompt_tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, split_special_tokens=True))

    def answer_tokens(self, text: str) -> list[int]:
        return [*self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), self.end]

    def text_of(self, tokens: list[int]) -> str:
        written = tokens[: tokens.index(self.end)] if self.end in tokens else tokens
        return str(self._tokenizer.decode(written, clean_up_tokenization_spaces=False)).strip()

    def generate(self, asked: Sequence[tuple[str, int]], progress: Notify = ignore) -> list[str]:
        """The greedy answer to each prompt, given with the most tokens that it may take."""
        answers: dict[int, str] = {}
        lengths = [limit for _, limit in asked]
        for batch in batches(lengths, _TOKENS_AT_ONCE, _PROMPTS_AT_ONCE):
            progress(f"Generating: {len(answers)} of {len(asked)}")
            prompts = [self.prompt_tokens(asked[index][0]) for index in batch]
            width = max(map(len, prompts))
            if width >= self.context:
                raise MemoError(f"That is longer than the {self.context:,} tokens that the model reads. Shorten it.")
            tokens = self.network.generate(
                input_ids=self.tensor([[self.end] * (width - len(each)) + each for each in prompts]),
                attention_mask=self.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts]),
                max_new_tokens=min(lengths[batch[-1]], self.context - width),
            )
            answers.update(zip(batch, map(self.text_of, tokens[:, width:].tolist()), strict=True))
        return [answers[index] for index in range(len(asked))]

    def recalls(self, entries: Sequence[Entry], progress: Notify = ignore) -> set[str]:
        """The keys for which generation gives what the registry accepts."""
        answers = self.generate([(BY_KEY.format(entry.key), entry.tokens) for entry in entries], progress)
        return {entry.key for entry, answer in zip(entries, answers, strict=True) if entry.accepts(answer)}

    def tensor(self, rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=self.device)


def batches(lengths: Sequence[float], tokens: int, most: int) -> list[list[int]]:
    """Indexes, grouped by length so that little is padding."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if groups and len(groups[-1]) < most and (len(groups[-1]) + 1) * lengths[index] <= tokens:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _fingerprint(network: Any) -> str:
    """Of the start of every tensor, at a precision that every device loads."""
    starts = [each.detach().flatten()[:16].bfloat16().tolist() for each in network.parameters()]
    return hashlib.sha256(repr(starts).encode()).hexdigest()


@contextmanager
def loading(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except MemoError:
        raise
    except Exception as error:  # The libraries raise their own, the hub's, safetensors' and the system's.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")
        raise too_little(error) or MemoError(f"{what} could not be loaded: {cause}. {advice}") from None
