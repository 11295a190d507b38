# Whole epochs of steps down an objective's gradient, without the GIL.
#
# Uses:
#   networks/objective: Batch Objective
#   networks/optimizers: Recipe Step plan_step
#   networks/parameters: Parameters
#   networks/samples: Samples

cdef class Epochs:
    cdef Objective objective
    cdef Parameters parameters
    cdef public int64_t updates  # the optimiser's count
    cdef readonly int64_t steps  # taken by this object
    cdef readonly Size failed_operation  # where numbers stopped being finite, or -1

    def __init__(self, Objective objective not None):
        self.objective, self.parameters, self.failed_operation = objective, objective.parameters, -1

    cdef double train_batch(self, const Recipe* recipe, Batch batch, double elapsed) noexcept nogil:
        cdef Step step = plan_step(recipe, elapsed, self.updates + 1)
        cdef Size k
        if not recipe.clip_norm:
            batch.step = &step
        cdef double loss = self.objective.pass_batch(batch)
        if self.objective.stopped:
            return loss
        if not math.isfinite(loss):
            self.failed_operation = self.objective.first_broken_operation()
            self.parameters.swap()  # back to the last weights that gave a finite loss
            return loss
        if recipe.clip_norm:
            step.gradient_scale = min(1.0, recipe.clip_norm / self.parameters.gradient_norm())
            self.objective.take_step(&step)
        for k in range(self.parameters.part_count):
            if not self.parameters.parts[k].is_finite:
                self.failed_operation = self.parameters.parts[k].entry.operation
        if self.failed_operation < 0 and not self.objective.stopped:
            self.parameters.swap()
            self.updates += 1
            self.steps += 1
        return loss

    def train(
        self, Samples samples not None, Recipe recipe, cnp.ndarray losses, Size stop, progress
    ):
        """Train up to epoch `stop` of len(losses), or until `failed_operation` is set."""
        cdef double* epoch_losses = <double*>cnp.PyArray_DATA(losses)
        cdef Size epoch, total = samples.data.count, size = self.objective.batch_size
        cdef Size batches = ceil_div(total, size), epochs = len(losses)
        cdef Size period = recipe.period * batches
        cdef Batch batch = self.objective.batch_of(samples)
        batch.differentiating = batch.statistics.of_batch = batch.statistics.moves = True
        self.objective.progress = progress
        with nogil:
            while (
                self.steps < stop * batches and self.failed_operation < 0
                and not self.objective.stopped
            ):
                epoch = self.steps // batches
                batch.start = self.steps % batches * size
                batch.count = min(size, total - batch.start)
                batch.shuffle = scrambled(recipe.seed + epoch) | 1 if recipe.shuffle else 0
                batch.key = scrambled(scrambled(~(recipe.seed + epoch)) + batch.start) | 1
                self.objective.share_of_work = <double>self.steps / (epochs * batches)
                epoch_losses[epoch] += <double>batch.count / total * self.train_batch(
                    &recipe, batch, <double>(self.steps % period) / period
                )
        self.objective.raise_if_stopped()
