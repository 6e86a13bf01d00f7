def run_epoch(model, batches, criterion, opt):
    for ids, labels in batches:
        opt.zero_grad()
        criterion(model(ids), labels).backward()
        opt.step()
