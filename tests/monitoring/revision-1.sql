BEGIN TRANSACTION;
CREATE TABLE fitserve_counts (
	model TEXT NOT NULL, 
	digest BIGINT NOT NULL, 
	start BIGINT NOT NULL, 
	writer TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	bins TEXT NOT NULL, 
	PRIMARY KEY (model, digest, start, writer)
);
INSERT INTO "fitserve_counts" VALUES('loans',2311672866,1798756200000,'849dafa58897bbcd-16793','{"minutes":[[29979299,3]],"trial":{},"apart":0}','[0,0,0,1,0,0,0,0,0,0,0,2,0,0,0,0,0,0,0,0,1,2,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0,2,2,0,1,0,0,0,0,2,1]');
INSERT INTO "fitserve_counts" VALUES('loans',1152093555,1798756200000,'849dafa58897bbcd-16793','{"minutes":[[29979299,3]],"trial":{"refused":0,"agreed":3},"apart":0.0}','null');
CREATE TABLE fitserve_predictions (
	model TEXT NOT NULL, 
	id TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	version INTEGER NOT NULL, 
	digest BIGINT NOT NULL, 
	"key" TEXT, 
	inputs TEXT NOT NULL, 
	answer TEXT NOT NULL, 
	actual TEXT, 
	draw BIGINT, 
	shadow_digest BIGINT, 
	shadow_answer TEXT, 
	PRIMARY KEY (model, id)
);
INSERT INTO "fitserve_predictions" VALUES('loans','01a2ce549dc05b09b35d5e0000000000',1798757981632,1,2311672866,'A-005000','{"applicant_id":"A-005000","age":99,"amount":4880.34,"income":null,"purpose":"car"}','{"prediction":"good","class":1,"probabilities":[0.22693723788182507,0.7730627621181749],"warnings":["age: 99 is outside the training range, 19 to 69.","income: Missing, so it was filled in."]}',NULL,NULL,1573651675,'{"prediction":"good","class":1,"probabilities":[0.1645251953648279,0.8354748046351721]}');
INSERT INTO "fitserve_predictions" VALUES('loans','01a2ce549dc05b09b35d5e0000000001',1798757981632,1,2311672866,'A-005001','{"applicant_id":"A-005001","age":30,"amount":3634.63,"income":3543.2,"purpose":"study"}','{"prediction":"bad","class":0,"probabilities":[0.7031590114077237,0.2968409885922762]}','"bad"',353492734,1573651675,'{"prediction":"bad","class":0,"probabilities":[0.5592046640736494,0.4407953359263506]}');
INSERT INTO "fitserve_predictions" VALUES('loans','01a2ce549dda5b09b35d5e0000000002',1798757981658,1,2311672866,'A-005000','{"applicant_id":"A-005000","age":99,"amount":4880.34,"income":null,"purpose":"car"}','{"prediction":"good","class":1,"probabilities":[0.22693723788182507,0.7730627621181749],"warnings":["age: 99 is outside the training range, 19 to 69.","income: Missing, so it was filled in."]}','"bad"',3374214535,1573651675,'{"prediction":"good","class":1,"probabilities":[0.1645251953648279,0.8354748046351721]}');
CREATE TABLE fitserve_revision (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fitserve_revision_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fitserve_revision" VALUES('1');
CREATE INDEX fitserve_keyed ON fitserve_predictions (model, "key") WHERE key IS NOT NULL;
CREATE INDEX fitserve_labelled ON fitserve_predictions (model, digest, draw) WHERE actual IS NOT NULL;
CREATE INDEX fitserve_paired ON fitserve_predictions (model, digest, shadow_digest, draw) WHERE actual IS NOT NULL AND shadow_digest IS NOT NULL;
COMMIT;
