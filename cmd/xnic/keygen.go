package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic"
)

func keygenCommand() *cobra.Command {
	var output, list string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a key for endpoints to share",
		Long: `Keygen prints a new random key, or writes it to a new file that only you can read.
Copy the file to every host, and name it there in XNIC_KEY_FILE.

A file may hold several keys, one on a line: endpoints dial with the first, and accept all.
"xnic keygen >> FILE" adds one, and --list checks a file and prints the ids of its keys.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("list") {
				return listKeys(cmd.OutOrStdout(), list)
			}
			line := xnic.FormatKey(xnic.NewKey()) + "\n"
			if output != "" {
				return writeSecret(output, line)
			}
			if endsInsideLine(cmd.OutOrStdout()) {
				line = "\n" + line
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), line)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the key to `FILE`, which must not exist")
	cmd.Flags().StringVar(&list, "list", "", "make no key, but print the id of each key in `FILE`")
	cmd.MarkFlagsMutuallyExclusive("output", "list")
	return cmd
}

// endsInsideLine reports whether w is a file with no final newline. A key that is appended
// to such a file would spoil its last key, or become part of a comment.
func endsInsideLine(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	// The shell has opened it only for writing.
	text, err := os.Open(fmt.Sprintf("/dev/fd/%d", file.Fd()))
	if err != nil {
		return true // A blank line does no harm.
	}
	defer text.Close()
	var last [1]byte
	_, err = text.ReadAt(last[:], info.Size()-1)
	return err != nil || last[0] != '\n'
}

func listKeys(w io.Writer, path string) error {
	keys, err := xnic.ReadKeys(path)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if _, err := fmt.Fprintln(w, xnic.KeyIDOf(key)); err != nil {
			return err
		}
	}
	return nil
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
