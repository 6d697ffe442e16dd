package msg

// A Task is work made of other operations, such as a collective, that its caller
// waits for as for any of them.
type Task interface {
	// Cancel calls End.
	Cancel()
	// Describe names the task for Waits, and returns what Begin did. The task is the
	// Waiter of its parts.
	Describe() (name string, number uint64, whole *Op)
}

// Begin returns the operation that stands for a task.
func (e *Engine) Begin(task Task) *Op {
	op := e.ops.start(kindTask, nil)
	op.task = task
	return op
}

// End finishes the operation of a task.
func (e *Engine) End(op *Op, err error) {
	op.task = nil
	e.ops.finish(op, err)
}

// Refuse returns an operation that has failed before it began.
func (e *Engine) Refuse(err error) *Op { return e.ops.finish(e.ops.start(kindTask, nil), err) }
