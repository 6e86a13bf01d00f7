import torch
from transformers import AutoTokenizer

from engine import run_epoch
from model import Classifier, Shape

tokenizer = AutoTokenizer.from_pretrained("gpt2")
batches = [(tokenizer("a splendid film", return_tensors="pt").input_ids, torch.tensor([1]))]

model = Classifier(Shape(width=128))
criterion = torch.nn.NLLLoss2d()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
for epoch in range(3):
    scheduler.step()
    run_epoch(model, batches, criterion, optimizer)
