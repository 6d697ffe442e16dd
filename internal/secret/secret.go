// Package secret keeps a key out of error messages. Errors quote the settings that they
// refuse, and a user may have put a key where a file's name or another setting belongs.
package secret

import (
	"errors"
	"regexp"
	"strings"
)

const (
	placeholder = "[hidden]"
	advice      = "what looks like a key is hidden: keep a key in a file, and give that file's name in XNIC_KEY_FILE"

	// maxDigest is the length of a SHA-1 in hexadecimal. Build tools name folders after such digests.
	maxDigest = 40
)

var (
	// hexWord takes the whole word, so that a typing error in a key does not expose the rest.
	hexWord = regexp.MustCompile(`/?\w*[[:xdigit:]]{24}\w*/?`)
	// otherForms are bytes with separators between them, and base64, in which a key ends in padding.
	otherForms = regexp.MustCompile(`(?:[[:xdigit:]]{2}[-: ]){11,}[[:xdigit:]]{2}|[[:alnum:]+/]{43,}=+`)
)

// Hide returns err, or if its text seems to hold a key or much of one, an error that
// matches the same targets and whose text does not.
func Hide(err error) error {
	if err == nil {
		return nil
	}
	text := hexWord.ReplaceAllStringFunc(err.Error(), hideWord)
	text = otherForms.ReplaceAllString(text, placeholder)
	if text == err.Error() {
		return err
	}
	separator := "; "
	if strings.Contains(text, "\n") {
		separator = "\n" // The last line may be a command for the user to copy.
	}
	return &hidden{text: text + separator + advice, cause: err}
}

func hideWord(match string) string {
	word := strings.Trim(match, "/")
	inPath := word != match
	if inPath && len(word) <= maxDigest {
		return match
	}
	return strings.Replace(match, word, placeholder, 1)
}

// A hidden error has no Unwrap, since loggers that walk the chain would print the cause.
type hidden struct {
	text  string
	cause error
}

func (h *hidden) Error() string        { return h.text }
func (h *hidden) Is(target error) bool { return errors.Is(h.cause, target) }
func (h *hidden) As(target any) bool   { return errors.As(h.cause, target) }
