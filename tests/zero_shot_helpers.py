"""A CLIP and a SigLIP with a few hundred random weights."""

import tokenizers
import torch
import transformers

WORDS = ["<pad>", "<unknown>", "a", "photo", "sketch", "of", "cat", "dog", "snowy", "owl", "<end>"]


def save_tiny(kind):
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 10}
    towers = {"text_config": text, "vision_config": tower | {"image_size": 32, "patch_size": 8}}
    if kind == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(projection_dim=6, **towers))
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    else:
        model = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        torch.nn.init.constant_(model.logit_scale, 3)
        torch.nn.init.constant_(model.logit_bias, -5)
        processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unknown>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 10)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", model_max_length=12)
    for part in (model, processor, tokenizer):
        part.save_pretrained(kind)
