//go:build !unix

package laws

import "os/exec"

func runAlone(cmd *exec.Cmd) error { return cmd.Run() }
