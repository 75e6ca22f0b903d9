from ...pipeline.stage import Stage

STAGE = Stage("report", lambda c: {}, reads={"verdict/manifest": ["id"]})
