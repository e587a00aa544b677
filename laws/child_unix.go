//go:build unix

package laws

import (
	"os/exec"
	"syscall"
)

// runAlone runs a command in a process group of its own, and then ends whatever it has
// left running there, such as a server that its TestMain started.
func runAlone(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // mostly nothing is left
	return cmd.Wait()
}
