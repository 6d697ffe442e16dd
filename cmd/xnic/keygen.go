package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic"
)

func keygenCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a key for endpoints to share",
		Long: `Keygen prints a new random key, or writes it to a new file that only you can read.
Copy the file to every host, and name it there in XNIC_KEY_FILE.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			line := xnic.FormatKey(xnic.NewKey()) + "\n"
			if output != "" {
				return writeSecret(output, line)
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), line)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the key to `FILE`, which must not exist")
	return cmd
}

func writeSecret(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists, and may hold a key in use: remove it, or name another file", path)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		os.Remove(path)
	}
	return err
}
