"""What "auto" does to the first loss of a small GPT-2, Llama and ResNet, built from their configurations.

This needs the package transformers, and downloads nothing. --quick takes torch's own transformer instead.
"""

import warnings

import torch
from torch import nn

import nn as snn
from examples._script import arguments

TOKENS, CLASSES = 1000, 10


def encoder():
    layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    model = nn.Sequential(nn.Embedding(TOKENS, 64), nn.TransformerEncoder(layer, 6), nn.Linear(64, TOKENS))
    return model, *text()


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_embd": 64, "n_layer": 6, "n_head": 4, "bos_token_id": 0, "eos_token_id": 0}
    return GPT2LMHeadModel(GPT2Config(vocab_size=TOKENS, **sizes)), *text()


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 172, "num_hidden_layers": 6, "num_attention_heads": 4}
    return LlamaForCausalLM(LlamaConfig(vocab_size=TOKENS, **sizes)), *text()


def resnet():
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"embedding_size": 16, "hidden_sizes": [32, 64, 128], "depths": [2, 2, 2]}
    model = ResNetForImageClassification(ResNetConfig(num_labels=CLASSES, **sizes))
    return model, torch.randn(100, 3, 32, 32), torch.arange(100) % CLASSES


def text():
    """Random tokens, and the one that follows each."""
    tokens = torch.randint(TOKENS, (16, 65))
    return tokens[:, :-1], tokens[:, 1:]


@torch.no_grad()
def loss(model, x, y):
    torch.manual_seed(0)  # the same dropout before and after
    output = model.train()(x)
    logits = getattr(output, "logits", output)
    return nn.functional.cross_entropy(logits.flatten(0, -2), y.flatten()).item()


options = arguments(__doc__)
warnings.filterwarnings("ignore", "nothing was initialized")  # the report says so too
for build in [encoder] if options.quick else [gpt2, llama, resnet, encoder]:
    losses = []
    for seed in range(3):
        torch.manual_seed(seed)
        model, x, y = build()
        own = loss(model, x, y)
        report = snn.initialize(model, "auto", inputs=x)
        losses.append([own, loss(model, x, y)])
    own, auto = torch.tensor(losses).mean(0)
    print(f'\n{build.__name__}: a first loss of {own:.3f} as it was built, and {auto:.3f} after "auto"')
    print(report)
