package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func (p Program) version() string {
	built := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		built = cmp.Or(info.Main.Version, built)
	}
	return cmp.Or(p.Version, built)
}

func (p Program) versionLine() string {
	var engines []string
	for _, e := range p.Engines {
		if e.Missing == "" {
			engines = append(engines, e.Name)
		}
	}
	return fmt.Sprintf("%s %s (%s %s/%s; engines: %s)",
		p.Name, p.version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, strings.Join(engines, ", "))
}

func (p Program) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the program's version, and the engines that are built in",
		Args:  arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(results{cmd.OutOrStdout()}, p.versionLine())
			return err
		},
	}
}
