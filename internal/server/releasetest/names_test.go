//go:build unix

package releasetest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/terraform/provider"
)

func TestEveryReleasedSettingFlagAttributeAndGoNameIsStillThere(t *testing.T) {
	for file, names := range map[string][]string{
		"server.txt": commandLine(t, servertest.Build(t, "server")), "amend.txt": commandLine(t, servertest.Build(t, "amend")),
		"provider.txt": providerSchema(t), "client.txt": exportedNames("../../../client"),
	} {
		if names = slices.Compact(slices.Sorted(slices.Values(names))); *recordTo != "" {
			record(t, file, []byte(strings.Join(names, "\n")+"\n"))
		}
		eachRelease(t, func(t *testing.T, dir string) {
			for name := range strings.SplitSeq(strings.TrimSpace(string(read(dir, file))), "\n") {
				if _, found := slices.BinarySearch(names, name); !found {
					t.Errorf("%s: %q is gone", file, name)
				}
			}
		})
	}
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z -]*?)(?:  +[A-Z]|$)`)
	// A flag comes with its short form and its default, and a setting's name with its brackets.
	helpFlag  = regexp.MustCompile(`(?m)^ {2,6}((?:-\w, )?--[\w\[\]-]+(?:=\S+)?)|(\(\$\w+\))`)
	helpUsage = regexp.MustCompile(`^Usage: (.*?)(?: \[flags\])?\n`)
)

// commandLine returns what a program's help offers, for each command.
func commandLine(t *testing.T, program string) (names []string) {
	help := func(command string) string {
		cmd := exec.CommandContext(t.Context(), program, append(strings.Fields(command), "--help")...)
		cmd.Env = []string{"COLUMNS=1000"}
		return string(must(cmd.Output()))
	}
	_, commands, _ := strings.Cut(help(""), "Commands:")
	for _, command := range helpCommand.FindAllStringSubmatch(commands, -1) {
		text := help(command[1])
		names = append(names, strings.TrimPrefix(helpUsage.FindStringSubmatch(text)[1], "amend-")) // the first release's help said only "server"
		for _, flag := range helpFlag.FindAllStringSubmatch(text, -1) {
			names = append(names, command[1]+": "+flag[1]+flag[2])
		}
	}
	return names
}

func providerSchema(t *testing.T) (names []string) {
	var add func(path string, block *tfprotov6.SchemaBlock)
	add = func(path string, block *tfprotov6.SchemaBlock) {
		var required []string
		for _, a := range block.Attributes {
			if names = append(names, fmt.Sprintf("%s.%s %s settable=%t", path, a.Name, a.ValueType(), a.Required || a.Optional)); a.Required {
				required = append(required, a.Name)
			}
		}
		names = append(names, fmt.Sprint(path, " requires ", required))
		for _, nested := range block.BlockTypes {
			add(path+"."+nested.TypeName, nested.Block)
		}
	}
	schemas := must(providerserver.NewProtocol6(provider.New())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{}))
	add("provider", schemas.Provider.Block)
	for name, schema := range schemas.ResourceSchemas {
		add(name, schema.Block)
	}
	for name, schema := range schemas.DataSourceSchemas {
		add("data."+name, schema.Block)
	}
	return names
}

// exportedNames returns a package's functions, types, fields and constants, each with its type.
func exportedNames(dir string) (names []string) {
	for _, path := range must(filepath.Glob(dir + "/*.go")) {
		file := must(parser.ParseFile(token.NewFileSet(), path, nil, 0))
		if strings.HasSuffix(path, "_test.go") || !ast.FileExports(file) {
			continue
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.FuncDecl:
				names = append(names, fmt.Sprint("func ", typesOf(n.Recv), n.Name, typesOf(n.Type.Params), typesOf(n.Type.Results)))
			case *ast.ValueSpec:
				for i, name := range n.Names {
					names = append(names, name.Name+" = "+types.ExprString(n.Values[i]))
				}
			case *ast.TypeSpec:
				names = append(names, membersOf(n)...)
			default:
				return true
			}
			return false
		})
	}
	return names
}

func typesOf(fields *ast.FieldList) (list []string) {
	if fields != nil {
		for _, field := range fields.List {
			list = append(list, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
		}
	}
	return list
}

func membersOf(spec *ast.TypeSpec) []string {
	var members *ast.FieldList
	switch t := spec.Type.(type) {
	case *ast.StructType:
		members = t.Fields
	case *ast.InterfaceType:
		members = t.Methods
	default:
		return []string{"type " + spec.Name.Name + " " + types.ExprString(t)}
	}
	names := []string{"type " + spec.Name.Name}
	for _, member := range members.List {
		names = append(names, fmt.Sprint(spec.Name, member.Names, " ", types.ExprString(member.Type)))
	}
	return names
}
