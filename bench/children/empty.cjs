// The least that Node can run.
