epochs: 3
device: cuda:1
