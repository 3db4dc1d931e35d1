//! Every GraphQL operation of the forge.

/// Whatever changes on a pull request changes one of these. Its four connections make 50 of them cost two points.
macro_rules! summary {
    () => {
        " fragment Summary on PullRequest {
          id number url state mergeable headRefOid baseRefName baseRefOid baseRef { target { oid } }
          updatedAt totalCommentsCount
          comments(first: 1, orderBy: { field: UPDATED_AT, direction: DESC }) { totalCount nodes { updatedAt } }
          reviews(last: 100) { totalCount nodes { state updatedAt } }
          reviewThreads(last: 100) { totalCount nodes { isResolved } }
          statusCheckRollup { contexts(last: 10) {
            checkRunCountsByState { state count } statusContextCountsByState { state count }
            nodes { ... on CheckRun { id } ... on StatusContext { id updatedAt } } } } }"
    };
}

macro_rules! words {
    () => {
        " fragment Words on Comment {
          id body createdAt publishedAt lastEditedAt viewerDidAuthor author { __typename login } }"
    };
}

macro_rules! thread_comments {
    () => {
        " fragment ThreadComments on PullRequestReviewCommentConnection {
          nodes { ...Words state pullRequestReview { id } } pageInfo { hasNextPage endCursor } }"
    };
}

operations! {
    /// A repository that the token cannot see is null, and so are its pull requests, which is no deletion.
    SUMMARIES = "query Summaries($owner: String!, $name: String!, $ids: [ID!]!) {
      repository(owner: $owner, name: $name) { id }
      nodes(ids: $ids) { ...Summary } }", summary!();

    SUMMARY = "query Summary($owner: String!, $name: String!, $number: Int!) {
      repository(owner: $owner, name: $name) { pullRequest(number: $number) { ...Summary } } }", summary!();

    COMMENTS = "query Comments($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
      page: comments(first: 100, after: $after) { nodes { ...Words } pageInfo { hasNextPage endCursor } } } } }",
      words!();

    REVIEWS = "query Reviews($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
      page: reviews(first: 100, after: $after) {
        nodes { ...Words state submittedAt } pageInfo { hasNextPage endCursor } } } } }", words!();

    THREADS = "query Threads($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
      page: reviewThreads(first: 50, after: $after) {
        nodes { id path line originalLine subjectType isResolved comments(first: 50) { ...ThreadComments } }
        pageInfo { hasNextPage endCursor } } } } }", thread_comments!(), words!();

    THREAD = "query Thread($id: ID!, $after: String) { node(id: $id) { ... on PullRequestReviewThread {
      page: comments(first: 100, after: $after) { ...ThreadComments } } } }", thread_comments!(), words!();

    CHECKS = "query Checks($owner: String!, $name: String!, $commit: GitObjectID!, $after: String) {
      repository(owner: $owner, name: $name) { object(oid: $commit) { ... on Commit { statusCheckRollup {
        page: contexts(first: 100, after: $after) {
          nodes { __typename
            ... on CheckRun { databaseId name status conclusion title summary detailsUrl
              checkSuite { status app { slug } workflowRun { event workflow { name } } } }
            ... on StatusContext { context state description targetUrl } }
          pageInfo { hasNextPage endCursor } } } } } } }";

    BY_BRANCH = "query ByBranch(
        $owner: String!, $name: String!, $branch: String!, $base: String, $states: [PullRequestState!], $after: String) {
      repository(owner: $owner, name: $name) {
        page: pullRequests(headRefName: $branch, baseRefName: $base, states: $states, first: 100, after: $after,
            orderBy: { field: CREATED_AT, direction: DESC }) {
          nodes { number url state isCrossRepository } pageInfo { hasNextPage endCursor } } } }";

    REPOSITORY = "query Repository($owner: String!, $name: String!) {
      viewer { login } repository(owner: $owner, name: $name) { id isArchived isPrivate viewerPermission } }";

    /// Refused for a token that cannot read checks.
    ANY_CHECK = "query AnyCheck($owner: String!, $name: String!) { repository(owner: $owner, name: $name) {
      defaultBranchRef { target { ... on Commit { statusCheckRollup {
        contexts(first: 100) { nodes { ... on CheckRun { name } ... on StatusContext { context } } } } } } } } }";

    PROTECTIONS = "query Protections($owner: String!, $name: String!, $after: String) {
      repository(owner: $owner, name: $name) { page: branchProtectionRules(first: 100, after: $after) {
        nodes { pattern isAdminEnforced lockBranch restrictsPushes requiresApprovingReviews requiresStatusChecks
          requiresCommitSignatures }
        pageInfo { hasNextPage endCursor } } } }";

    OPEN = "mutation Open($input: CreatePullRequestInput!) {
      outcome: createPullRequest(input: $input) { made: pullRequest { number url state isCrossRepository } } }";

    COMMENT = "mutation Comment($id: ID!, $body: String!) {
      addComment(input: { subjectId: $id, body: $body }) { clientMutationId } }";

    REPLY = "mutation Reply($thread: ID!, $body: String!) {
      outcome: addPullRequestReviewThreadReply(input: { pullRequestReviewThreadId: $thread, body: $body }) {
        made: comment { id state } } }";

    WITHDRAW_REPLY = "mutation WithdrawReply($id: ID!) {
      deletePullRequestReviewComment(input: { id: $id }) { clientMutationId } }";
}
