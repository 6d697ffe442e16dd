// Package exported checks that users can read every type of the module's API in go doc.
package exported

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/xnic-net/xnic"

func TestAPIExposesOnlyReadableTypes(t *testing.T) {
	packages := loadPublicPackages(t)
	if len(packages) == 0 || packages[0].Path() != module {
		t.Fatalf("the public packages are %v, and should start with %s", packages, module)
	}
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				checker{t: t, where: pkg.Path() + "." + name}.declaration(object)
			}
		}
	}
}

func isInternal(path string) bool { return strings.Contains("/"+path+"/", "/internal/") }

// loadPublicPackages reads the compiler's export data of the packages that users can import.
func loadPublicPackages(t *testing.T) (packages []*types.Package) {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	all, err := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(all)) {
		if !isInternal(path) {
			list.Args = append(list.Args, path)
		}
	}
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		open := func(string) (io.ReadCloser, error) { return os.Open(file) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

// A checker walks one exported declaration.
type checker struct {
	t     *testing.T
	where string
}

func (c checker) declaration(object types.Object) {
	named, isNamed := object.Type().(*types.Named)
	if !isNamed || named.Obj() != object {
		c.use(object.Type())
		return
	}
	c.typeParams(named.TypeParams())
	c.use(named.Underlying())
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		c.member(method.Obj())
	}
}

func (c checker) member(object types.Object) {
	if object.Exported() {
		c.where += "." + object.Name()
		c.use(object.Type())
	}
}

func (c checker) typeParams(params *types.TypeParamList) {
	for param := range params.TypeParams() {
		c.use(param.Constraint())
	}
}

func (c checker) name(name *types.TypeName) {
	if name.Pkg() != nil && (!name.Exported() || isInternal(name.Pkg().Path())) {
		c.t.Errorf("%s exposes %s.%s", c.where, name.Pkg().Path(), name.Name())
	}
}

// use checks a type that the declaration mentions. A named one is walked where it is declared.
func (c checker) use(t types.Type) {
	switch t := t.(type) {
	case *types.Alias:
		c.name(t.Obj())
		c.use(t.Rhs())
	case *types.Named:
		c.name(t.Obj())
		for argument := range t.TypeArgs().Types() {
			c.use(argument)
		}
	case *types.Map:
		c.use(t.Key())
		c.use(t.Elem())
	case interface{ Elem() types.Type }: // a pointer, slice, array or channel
		c.use(t.Elem())
	case *types.Signature:
		c.typeParams(t.TypeParams())
		c.use(t.Params())
		c.use(t.Results())
	case *types.Tuple:
		for variable := range t.Variables() {
			c.use(variable.Type())
		}
	case *types.Interface:
		for method := range t.Methods() {
			c.member(method)
		}
	case *types.Struct:
		for field := range t.Fields() {
			c.member(field)
			if field.Embedded() && !field.Exported() && hasExportedFields(field.Type()) {
				c.use(field.Type())
			}
		}
	}
}

// hasExportedFields reports whether a struct that embeds t gains exported fields. go doc
// shows the methods that an unexported type promotes, but not its fields.
func hasExportedFields(t types.Type) bool {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	fields, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(fields.Fields()), (*types.Var).Exported)
}
