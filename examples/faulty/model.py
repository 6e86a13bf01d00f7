from dataclasses import dataclass

from torch import nn


@dataclass
class Shape:
    vocab_size: int = 32000
    width: int = 64


class Classifier(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.token_embedding = nn.Embedding(shape.vocab_size, shape.width)
        self.head = nn.Linear(shape.width, 2)

    def forward(self, ids):
        return self.head(self.token_embedding(ids).mean(1)).log_softmax(-1)
