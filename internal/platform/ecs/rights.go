package ecs

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/amend/amend/internal/remote"
)

const remedy = "fill in deploy/aws/policy.json, then: aws iam put-role-policy --role-name AMEND_ROLE --policy-name amend --policy-document file://deploy/aws/policy.json"

// forDoctor returns the settings for the calls to STS and IAM, which only the doctor makes.
func (a *Adapter) forDoctor() aws.Config {
	config := a.config
	config.Region, config.RetryMaxAttempts = a.clusters[0].options.Region, 1
	return config
}

// Identity implements platform.Platform. A change needs nothing of STS, so it is no fault if that is out of reach.
func (a *Adapter) Identity(ctx context.Context) (string, error) {
	credentials, err := a.config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", cannotSignIn(err)
	}
	if caller, err := sts.NewFromConfig(a.forDoctor()).GetCallerIdentity(ctx, nil); err == nil && caller.Arn != nil {
		return *caller.Arn, nil
	}
	return "whoever has the credentials from " + credentials.Source, nil
}

// Lacks implements platform.Platform. It tries the reads, and has IAM simulate the writes. That is too slow for a plan, so with onlyToWrite it knows nothing.
func (a *Adapter) Lacks(ctx context.Context, refOrArea string, onlyToWrite bool) (lacks []remote.Lack, _ error) {
	if onlyToWrite {
		return nil, nil
	}
	var s *snapshot
	err := a.clusterOf(refOrArea).call(ctx, listServices, request{Cluster: a.clusterOf(refOrArea).arn, MaxResults: 1}, &struct{}{})
	if _, isArea := a.Resolve(refOrArea); err == nil && isArea == nil {
		if s, err = a.read(ctx, refOrArea); err == nil {
			_, err = s.tasks(ctx, "RUNNING")
		}
	}
	switch failure := remote.AsError(err); {
	case failure != nil && failure.Code == remote.CodeForbidden:
		return []remote.Lack{{Rights: []string{"ecs:" + strings.Fields(failure.Detail)[2]}, Remedy: remedy}}, nil
	case failure != nil && failure.Code != codeOtherController:
		return nil, err
	case s == nil:
		return nil, nil
	}
	denied, known := a.deniedWrites(ctx, s)
	if !known {
		lacks = []remote.Lack{{Feature: "checking its own rights to write", Rights: []string{"iam:SimulatePrincipalPolicy"}, Remedy: remedy}}
	} else if denied != nil {
		lacks = []remote.Lack{{Rights: denied, Remedy: remedy}}
	}
	return lacks, nil
}

var session = regexp.MustCompile(`:sts::(\d+):assumed-role/([^/]+)/.*`)

// deniedWrites returns the actions of a change to a service that IAM says it would refuse.
func (a *Adapter) deniedWrites(ctx context.Context, s *snapshot) (denied []string, known bool) {
	caller, err := a.Identity(ctx)
	if err != nil || !strings.HasPrefix(caller, "arn:") {
		return nil, false
	}
	needs := [][2]string{{"ecs:" + registerDefinition, s.definition.arn}, {"ecs:" + updateService, s.state.Target.Ref},
		{"iam:PassRole", s.definition.executionRole}, {"iam:PassRole", s.definition.taskRole}}
	if len(s.definition.tags) > 0 {
		needs = append(needs, [2]string{"ecs:TagResource", s.definition.arn})
	}
	var entries []types.ContextEntry
	for key, value := range map[string]string{"ecs:cluster": s.cluster.arn, "ecs:CreateAction": registerDefinition, "iam:PassedToService": "ecs-tasks.amazonaws.com"} {
		entries = append(entries, types.ContextEntry{ContextKeyName: &key, ContextKeyType: types.ContextKeyTypeEnumString, ContextKeyValues: []string{value}})
	}
	simulator := iam.NewFromConfig(a.forDoctor())
	for _, need := range slices.DeleteFunc(needs, func(need [2]string) bool { return !strings.HasPrefix(need[1], "arn:") }) {
		reply, err := simulator.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{PolicySourceArn: new(session.ReplaceAllString(caller, ":iam::$1:role/$2")),
			ActionNames: need[:1], ResourceArns: need[1:], ContextEntries: entries})
		if err != nil || len(reply.EvaluationResults) == 0 {
			return nil, false
		} else if r := reply.EvaluationResults[0]; r.EvalDecision != types.PolicyEvaluationDecisionTypeAllowed && len(r.MissingContextValues) == 0 {
			denied = append(denied, need[0]+" on "+need[1])
		}
	}
	return denied, true
}
