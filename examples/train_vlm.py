"""Fine-tunes a tiny, randomly initialised Qwen2-VL on chat rows that it generates.

A row has a list of none, one or two videos, which differ in length and size. To train a real model,
load it and its processor with `from_pretrained` in place of `tiny_model`.
"""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import reelset
import reelset.transformers
import tokenizers
import torch
import transformers

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
VIDEO = "<|vision_start|><|video_pad|><|vision_end|>"
SPECIAL = ["<pad>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>", "<|image_pad|>"]
WORDS = [*SPECIAL, "user", "assistant", "which", "colours", "none", "end", *COLOURS]
TEMPLATE = "{% for turn in messages %}{{ turn.role }} {{ turn.content }} end {% endfor %}"
IGNORED = -100


def generate(count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for row in range(count):
        names = random.choice(list(COLOURS), row % 3).tolist()
        videos = []
        for name in names:
            frames, height, width = random.integers(30, 90), 64, random.choice([64, 112])
            videos.append(np.full((frames, height, width, 3), COLOURS[name], np.uint8))
        messages = [
            {"role": "user", "content": VIDEO * len(videos) + " which colours"},
            {"role": "assistant", "content": " ".join(names) or "none"},
        ]
        yield {"videos": videos, "messages": messages}


def tiny_model() -> tuple[Any, Any]:
    ids = {word: number for number, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.add_special_tokens(SPECIAL)
    processor = transformers.Qwen2VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(),
        tokenizer=transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>"),
        video_processor=transformers.Qwen2VLVideoProcessor(cap_pixels_per_frame=False),
        chat_template=TEMPLATE,
    )
    config = transformers.Qwen2VLConfig(
        text_config={
            "vocab_size": len(WORDS),
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]},
            "bos_token_id": None,
            "eos_token_id": ids["end"],
        },
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2},
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
        video_token_id=ids["<|video_pad|>"],
        image_token_id=ids["<|image_pad|>"],
    )
    return transformers.Qwen2VLForConditionalGeneration(config), processor


class Prompts:
    """A loader's batches as the model's inputs. Only the answers count for the loss."""

    def __init__(self, loader: reelset.ClipLoader, processor: Any) -> None:
        self.loader, self.processor = loader, processor
        self.set_epoch = loader.set_epoch

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        answer = self.processor.tokenizer.convert_tokens_to_ids("assistant")
        for batch in self.loader:
            text = self.processor.apply_chat_template(batch["messages"], tokenize=False)
            videos = reelset.transformers.inputs(batch, processor=self.processor)
            inputs = self.processor(text=text, **videos, padding=True, return_tensors="pt")
            is_answer = ((inputs.input_ids == answer).cumsum(1) * inputs.attention_mask).bool()
            yield {**inputs, "labels": torch.where(is_answer, inputs.input_ids, IGNORED)}


def train(folder: str) -> None:
    reelset.write(f"{folder}/rows", generate(12), features={"videos": [reelset.Video()]})
    torch.set_num_threads(1)  # The model is too small to share out.
    torch.manual_seed(0)
    model, processor = tiny_model()
    arguments = transformers.TrainingArguments(
        output_dir=folder,
        num_train_epochs=15,
        learning_rate=0.01,
        logging_strategy="epoch",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    loader = reelset.ClipLoader(
        reelset.open(f"{folder}/rows"),
        column="videos",
        frames=(4, 768),
        frame_rate=2,
        size=None,
        max_pixels=8 * 28 * 28,
        interpolation="bicubic",
        batch_size=4,
        rank=arguments.process_index,
        world_size=arguments.world_size,
    )

    class ClipTrainer(transformers.Trainer):
        def get_train_dataloader(self) -> Prompts:
            return Prompts(loader, processor)

    trainer = ClipTrainer(model=model, args=arguments)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    for epoch, record in enumerate(trainer.state.log_history[:-1]):
        print(f"epoch {epoch}: loss {record['loss']:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(scratch)
