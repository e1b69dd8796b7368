import profrun


@profrun.range("work")
def work():
    pass


for step in range(6):
    if step == 2:
        profrun.start_profile()
    if step == 4:
        profrun.stop_profile()
    if step % 2:
        work()
        profrun.step(loss=step)
    else:
        with profrun.range("work"):
            profrun.log(loss=step)
        profrun.step()
