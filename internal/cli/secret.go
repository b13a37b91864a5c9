package cli

import (
	"cmp"
	"strings"

	"github.com/amend/amend/client"
)

type secretList struct {
	Target string `arg:"" predictor:"target"`
}

func (l *secretList) Run(s *session) error {
	live, err := s.read(listFlags{Target: l.Target})
	if err != nil {
		return err
	}
	var rows [][]string
	for _, secret := range live.Secrets {
		var users []string
		for _, use := range live.Uses {
			if use.Name == secret.Name {
				users = append(users, use.By)
			}
		}
		for _, reader := range live.Readers {
			for _, use := range reader.Uses {
				if use.Key == "" || use.Key == secret.Name {
					users = append(users, reader.Target.Name+": "+use.By)
				}
			}
		}
		rows = append(rows, []string{secret.Name, cmp.Or(secret.KeyVaultURL, "a value"), cmp.Or(strings.Join(users, "; "), "-")})
	}
	for _, use := range live.Uses {
		if use.Kind == "secret" && use.Ref != "" {
			rows = append(rows, []string{cmp.Or(use.Key, "*"), use.Ref, use.By})
		}
	}
	s.table(live, "NAME SOURCE USERS", rows)
	return nil
}

type secretUsers struct {
	Name string `arg:"" help:"An app's secret, or a Kubernetes Secret."`
}

func (u *secretUsers) Run(s *session) error {
	users, err := client.Decode[client.TargetList](s.amend.ListSecretUsers(s.ctx, u.Name))
	if err == nil {
		s.targets(*users)
	}
	return err
}

// secretArgs name a secret, and either one target or many.
type secretArgs struct {
	Words []string `arg:"" name:"[TARGET] NAME" sep:"none" help:"The secret's name, after its target unless flags choose the targets."`
	fleetFlags
}

func (a secretArgs) submit(s *session, op client.Operation) error {
	if len(a.Words) > 2 || strings.Contains(strings.Join(a.Words, ""), "=") { // they are not quoted, since one may be the value
		return inputErrorf("give [TARGET] NAME; a value never goes in the command line")
	}
	op.Name = a.Words[len(a.Words)-1]
	return s.changeOrRollOut(strings.Join(a.Words[:len(a.Words)-1], ""), a.fleetFlags, op)
}

type secretSet struct {
	Stdin       bool   `xor:"source" required:"" help:"Read the value from standard input, without its last line break."`
	FromFile    string `xor:"source" required:"" placeholder:"FILE" help:"Read the value from a text file, as it is."`
	KeyVaultURL string `xor:"source" required:"" name:"key-vault-url" placeholder:"URL" help:"Refer to a secret in Key Vault."`
	Identity    string `default:"system" help:"What the app reads Key Vault as: system, or the id of an assigned identity."`
	secretArgs
}

func (c *secretSet) Run(s *session) error {
	op := client.Operation{Op: client.OpSecretSet}
	switch {
	case c.Stdin && c.TargetsFile == "-":
		return inputErrorf("standard input cannot give both the value and the targets")
	case c.Stdin:
		value, err := readValue()
		if op.Value = &value; err != nil {
			return err
		}
	case c.FromFile != "":
		text, err := readText(c.FromFile)
		if op.Value = new(string(text)); err != nil {
			return inputErrorf("%s: %w", c.FromFile, err)
		}
	default:
		op.KeyVaultURL, op.Identity = c.KeyVaultURL, c.Identity
	}
	return c.submit(s, op)
}

type secretRemove struct{ secretArgs }

func (c *secretRemove) Run(s *session) error {
	return c.submit(s, client.Operation{Op: client.OpSecretRemove})
}

type restart struct {
	One string `arg:"" optional:"" name:"target" help:"The target, unless flags choose several."`
	fleetFlags
}

func (c *restart) Run(s *session) error {
	return s.changeOrRollOut(c.One, c.fleetFlags, client.Operation{Op: client.OpRestart})
}
