package scenario

import "fmt"

// The limits of a file, over all its cases. A few aliases can stand for a great
// many steps, and each step's checks read the whole state.
const (
	maxSteps = 250_000
	maxRows  = 10_000_000
)

// A budget counts the work that a file has caused.
type budget struct{ steps, rows int }

func (b *budget) spendSteps(n int) error {
	if b.steps += n; b.steps > maxSteps {
		return fmt.Errorf("the file has more than the limit of %d steps, counting each slot of an advance: split it", maxSteps)
	}
	return nil
}

func (b *budget) spendRows(n int) error {
	if b.rows += n; b.rows > maxRows {
		return fmt.Errorf("the checks of the file read more than the limit of %d rows: split it, or make its states smaller", maxRows)
	}
	return nil
}
